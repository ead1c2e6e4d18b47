# Nothing but an exact sum of 1.1 GB at each step.
grid: {shape: 512}
time: {steps: 16}
fields: {u: uniform(1)}
step: {repeat: 0, do: {u: u}}
monitors: {every: 1, values: {total: sum(u)}}
