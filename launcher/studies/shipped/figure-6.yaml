# Figure 6 of arXiv:2506.09438. Attack-free training at several levels of heterogeneity: ResNet-18 on CIFAR-10.
format: 2
base:
  dataset: cifar10
  split: reshuffled
  model: resnet18
  rounds: 2000
  eval_every: 200
  rule: mean
  lr: 0.015
  l2: 5e-4
grid:
  partition: [dirichlet, dirichlet-equal]
  beta: [0.1, 1, 100]
seeds: 5
