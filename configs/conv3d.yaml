# One FP64 conv3d with SAME padding, as in TensorFlow and PyTorch.
# A [200,200,200,9] volume of 2s goes through a [3,3,3,9,9] filter of 1s.
# The result is 486 inside, 324 on faces, 216 on edges and 144 in corners.
grid: {shape: 200}
time: {steps: 1}
boundary: zero
fields:
  u: {init: 2, channels: 9}            # or your own: {file: volume.npy}
kernels:
  W: {shape: [3, 3, 3, 9, 9], fill: 1} # or your own: {file: weights.npy}
step:
  u: W(u)
