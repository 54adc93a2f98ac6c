from graphlib import TopologicalSorter

from hypothesis import given
from hypothesis import strategies as st

from stackroll.converge.references import reachable
from stackroll.template.orderings import LANES, link

NEEDS = [("a", None), ("b", None), ("c", None)]


@st.composite
def situations(draw):
    names = draw(st.permutations([f"r{number}" for number in range(draw(st.integers(1, 2 * LANES + 4)))]))
    needs = {
        name: draw(st.lists(st.sampled_from(names[:index]), max_size=2, unique=True)) if index else []
        for index, name in enumerate(names)
    }
    some = st.lists(st.sampled_from(NEEDS), max_size=1)
    return dict(sorted(needs.items())), {n: draw(some) for n in names}, {n: draw(some) for n in names}


@given(situations())
def test_no_cycle_is_made_and_only_an_ordering_on_a_cycle_is_dropped(situation):
    needs, prepared, followed = situation
    added = link(needs, prepared, followed)
    result = {name: [*needs[name], *added.get(name, ())] for name in needs}
    TopologicalSorter(result).prepare()
    hidden = {n: [other for other in needs if set(followed[n]) & set(prepared[other])] for n in needs}
    for name, others in hidden.items():
        for other in others:
            on_a_cycle = name in reachable([other], lambda n: [*needs[n], *hidden[n]])
            assert on_a_cycle or other in reachable([name], result.get)


def test_edges_grow_with_the_resources_and_not_with_their_pairs():
    subnets, ports = ([f"{kind}{number}" for number in range(500)] for kind in ("subnet", "port"))
    needs = {name: [] for name in ports + subnets}
    added = link(needs, dict.fromkeys(subnets, NEEDS[:1]), dict.fromkeys(ports, NEEDS[:1]))
    assert sum(map(len, added.values())) <= LANES * len(needs)
    assert set(reachable(["port7"], lambda name: added.get(name, ()))) == {"port7", *subnets}
