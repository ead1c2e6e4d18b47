CONFIGS = ["heat"]
SMALLER = {"heat.yaml --": "heat.yaml --set grid.shape=16 --"}
FULL = ["--backend cpu"]
