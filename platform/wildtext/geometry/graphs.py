"""Connected components. Importing `scipy.sparse` for them would slow every command's start-up."""

import numpy as np


def label_components(node_count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Label the connected components of an undirected graph.

    Args:
        node_count: The number of nodes.
        first: One node index (edges,) of each edge.
        second: The other.

    Returns:
        For each node, the lowest node index in its component.
    """
    labels = np.arange(node_count)
    while (labels[first] != labels[second]).any():
        roots = np.sort([labels[first], labels[second]], axis=0)
        np.minimum.at(labels, roots[1], roots[0])
        while (labels[labels] != labels).any():
            labels = labels[labels]
    return labels
