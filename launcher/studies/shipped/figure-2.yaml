# Figure 2 of arXiv:2506.09438. Attack-free training with several shard sizes: softmax on MNIST.
format: 1
base:
  dataset: mnist
  split: reshuffled
  rounds: 1000
  rule: mean
  beta: 0.01
grid:
  samples: [50, 200, 500, 2000]
seeds: 8
