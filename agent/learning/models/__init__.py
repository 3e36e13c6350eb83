"""Models. Each file holds one function of the same name: `model(shape, classes) -> nn.Module`."""
