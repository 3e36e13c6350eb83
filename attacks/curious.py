from attacks.context import Reconstruction, Traits
from attacks.listener_context import ListenerContext


def _reconstruction(*, reconstruct: bool, pictures: bool) -> Reconstruction | None:
    if pictures:
        return "pictures"
    return "figures" if reconstruct else None


@Traits(passive=True, reconstructs=_reconstruction)
def curious(ctx: ListenerContext, *, reconstruct: bool = False, pictures: bool = False) -> None:
    """Follow the protocol, and listen. The run measures what the messages reveal about the neighbours' samples.

    A sample's membership score is minus its loss under the model that its agent sent (Yeom, Giacomelli, Fredrikson and
    Jha, 2018). In a run with a server, the server listens. With reconstruct=true the listener also recovers its
    victims' gradients, and reconstructs their samples from those. pictures=true does the same, and draws the samples in
    the report.

    Paper: “Privacy Risk in Machine Learning: Analyzing the Connection to Overfitting”, arXiv:1709.01604.
    """
