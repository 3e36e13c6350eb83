# Figure 9 of arXiv:2506.09438. Attack-free against attacked training: ResNet-18 on CIFAR-10.
format: 2
base:
  dataset: cifar10
  split: reshuffled
  model: resnet18
  rounds: 2000
  eval_every: 200
  beta: 1
  lr: 0.015
  l2: 5e-4
  placement: random
  tolerance: max
grid:
  - {byz: 0, rule: mean}
  - {byz: 2, rule: mean, attack: absent}  # the control: the same honest data, and no attack
  - byz: 2
    rule: [tm, ios, scc]
    attack: [gaussian, duplicate, alie, sign-flip]
seeds: 5
