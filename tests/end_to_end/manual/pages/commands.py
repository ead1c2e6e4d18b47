SMALLER = {"init heat": "init heat && sed -i 's/shape: 128/shape: 8/' heat.yaml"}
