# The usual CIFAR-10 recipe (crop and flip, momentum, cosine decay, about 100 epochs), over ten agents.
dataset: cifar10:mean=0.47,std=0.25
model: resnet18
partition: iid
augment: true
momentum: 0.9
lr: 1  # momentum here averages the gradients, so this equals 0.1 in torch.optim.SGD
schedule: cosine:warmup=500
l2: 5e-4
batch_size: 32
rounds: 16000
eval_every: 1000
checkpoint_every: 1000
device: cuda
