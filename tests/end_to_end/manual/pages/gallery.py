SMALLER = {"run cavity.yaml": "run cavity.yaml --set 'grid.shape={x: 12, y: 12}'"}
