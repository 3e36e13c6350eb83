from byzmesh.rules.context import Aggregate, Array, Degree, RuleContext, virtual_weights
from byzmesh.rules.multi_krum import multi_krum


@virtual_weights("uniform")
@Degree.of(multi_krum)
def krum(own: Array, inbox: Array, ctx: RuleContext) -> Aggregate:
    """The one model with the least summed squared distance to the d − b − 1 nearest others.

    Blanchard, El Mhamdi, Guerraoui and Stainer, 2017.
    x ← argmin_i Σ ‖x_i − x_j‖², over the d − b − 1 models j nearest to i.
    """
    return multi_krum(own, inbox, ctx, m=1)
