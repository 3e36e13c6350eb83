from byzmesh.core import Tensor
from byzmesh.learning.metrics import Metric


@Metric("higher", whole_set=True, tasks=("classification",))
def balanced_accuracy(output: Tensor, target: Tensor) -> float:
    """The mean recall of the classes that occur in the set."""
    from sklearn.metrics import recall_score

    return float(
        recall_score(target.numpy(), output.argmax(dim=1).numpy(), labels=target.unique().numpy(), average="macro")
    )
