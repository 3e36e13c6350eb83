# Figure 3 of arXiv:2506.09438. Two attackers at several levels of heterogeneity: softmax on MNIST.
format: 1
base:
  dataset: mnist
  split: reshuffled
  samples: 500
  rounds: 1000
  byz: 2
grid:
  - partition: dirichlet
    rule: [tm, ios, scc]
    attack: [gaussian, duplicate, alie, sign-flip]
    beta: [0.01, 0.1, 1, 100]
  - partition: dirichlet-equal  # the verdict needs only the two ends
    rule: [tm, ios, scc]
    attack: [gaussian, duplicate, alie, sign-flip]
    beta: [0.01, 100]
seeds: 5
