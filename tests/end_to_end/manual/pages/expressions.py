CONTEXT = {"wind * T": "{grid: {shape: {x: 8, y: 8}}, fields: {T: 0, k: 1}}"}
