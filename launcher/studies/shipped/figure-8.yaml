# Figure 8 of arXiv:2506.09438. Two attackers at several levels of heterogeneity: ResNet-18 on CIFAR-10.
format: 2
base:
  dataset: cifar10
  split: reshuffled
  model: resnet18
  rounds: 2000
  eval_every: 200
  byz: 2
  lr: 0.015
  l2: 5e-4
  placement: random
  tolerance: max
grid:
  - partition: dirichlet
    rule: ios
    attack: [gaussian, duplicate, alie, sign-flip]
    beta: [0.1, 1, 100]
seeds: 5
