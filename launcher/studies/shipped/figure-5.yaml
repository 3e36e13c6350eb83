# Figure 5 of arXiv:2506.09438. Training alone against cooperating under attack: softmax on MNIST.
format: 1
base:
  dataset: mnist
  split: reshuffled
  samples: 500
  rounds: 1000
  beta: 0.01
grid:
  - {byz: 2, rule: none, attack: absent}  # the same honest agents, each alone
  - byz: 2
    rule: [tm, ios, scc]
    attack: [gaussian, duplicate, alie, sign-flip]
seeds: 5
