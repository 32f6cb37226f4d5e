import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array, csgraph

from wildtext.geometry.graphs import label_components


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), max_size=40))
def test_label_components_matches_scipy(edges):
    first, second = np.array(edges, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(edges)), (first, second)), shape=(30, 30))
    labels = np.unique(label_components(30, first, second), return_inverse=True)[1]
    np.testing.assert_array_equal(labels, csgraph.connected_components(graph, directed=False)[1])
