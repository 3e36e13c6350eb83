# The non-convex task of Ye, Sun and Ling (arXiv:2506.09438, appendix H), with two attackers.
# The paper gives the graph, the partition, the model and the step size. The rest are this project's choices.
dataset: cifar10
model: resnet18
topology: er
p: 0.7
byz: 2
attack: sign-flip
rule: ios
partition: dirichlet
beta: 1
lr: 0.015
schedule: inverse:decay=0.01
rounds: 2000
device: cuda
