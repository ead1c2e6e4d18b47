SMALLER = {"run heat.yaml": "run heat.yaml --set grid.shape=12"}
