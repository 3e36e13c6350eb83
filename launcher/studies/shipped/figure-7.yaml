# Figure 7 of arXiv:2506.09438. Attack-free training with several shard sizes: ResNet-18 on CIFAR-10.
format: 2
base:
  dataset: cifar10
  split: reshuffled
  model: resnet18
  rounds: 2000
  eval_every: 200
  rule: mean
  beta: 1
  lr: 0.015
  l2: 5e-4
grid:
  samples: [500, 1000, 2000, 5000]
seeds: 5
