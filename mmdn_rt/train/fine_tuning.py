"""Starting from trained weights, of the same schema or another."""

import torch

from mmdn_rt.errors import InputError
from mmdn_rt.model_card import Card
from mmdn_rt.network.mmdn import MMDN
from mmdn_rt.network.storage import Network, load_network


def start_from(model: str, network: Network, kind: type[Card]) -> Card:
    """Load a model's weights into the network, but for the layers tied to another schema. Returns its card."""
    trained, card = load_network(model, kind)
    weights = trained.state_dict()
    if isinstance(trained, MMDN) and isinstance(network, MMDN) and _layout(trained) != _layout(network):
        fresh = network.state_dict()
        for name in (f"{layer}.{part}" for layer in network.SCHEMA_LAYERS for part in ("weight", "bias")):
            if name.startswith("quality"):  # its first row is the face score, which holds for any schema
                fresh[name] = torch.cat([weights[name][:1], fresh[name][1:]])
            weights[name] = fresh[name]
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"The recipe's [network] must be that of {model}, which is: {card.network}") from error
    return card


def _layout(network: MMDN) -> tuple[str, int, int]:
    return network.schema.name, network.schema.points, len(network.schema.boundaries)
