from byzmesh.core import Tensor
from byzmesh.learning.metrics import Metric


@Metric("higher", whole_set=True, tasks=("classification", "multilabel"))
def f1(output: Tensor, target: Tensor) -> float:
    """2·TP/(2·TP + FP + FN), averaged over the classes or labels. With two classes, it is that of the second."""
    from sklearn.metrics import f1_score

    predicted = (output > 0).long() if output.shape == target.shape else output.argmax(dim=1)
    binary = output.shape[1] == (2 if target.ndim == 1 else 1)
    return float(
        f1_score(target.long().numpy(), predicted.numpy(), average="binary" if binary else "macro", zero_division=0)
    )
