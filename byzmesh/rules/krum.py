from byzmesh.core import Array
from byzmesh.rules.context import Aggregate, Degree, RuleContext, virtual_weights
from byzmesh.rules.multi_krum import multi_krum


@virtual_weights("uniform")
@Degree.of(multi_krum)
def krum(own: Array, inbox: Array, ctx: RuleContext) -> Aggregate:
    """The one model with the least summed squared distance to the d − b − 1 nearest others.

    Blanchard, El Mhamdi, Guerraoui and Stainer, 2017.
    """
    return multi_krum(own, inbox, ctx, m=1)
