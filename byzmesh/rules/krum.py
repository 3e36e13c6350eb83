from byzmesh.core import Array
from byzmesh.rules.blocks import Aggregate, BlockContext
from byzmesh.rules.context import Degree, virtual_weights
from byzmesh.rules.multi_krum import multi_krum


@virtual_weights("uniform")
@Degree.of(multi_krum)
def krum(own: Array, inbox: Array, ctx: BlockContext) -> Aggregate:
    """The one model with the least summed squared distance to the d − b − 1 nearest others.

    Blanchard, El Mhamdi, Guerraoui and Stainer, 2017. Ties go to the own model, and then to the lower id.
    x ← argmin_i Σ ‖x_i − x_j‖², over the d − b − 1 models j nearest to i.

    Paper: “Machine Learning with Adversaries: Byzantine Tolerant Gradient Descent”, NeurIPS.
    """
    return multi_krum(own, inbox, ctx, m=1)
