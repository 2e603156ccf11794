"""Lists, watch events and direct replies arrive in any order; the store must not go back in time."""

from hypothesis import given, settings
from hypothesis import strategies as st

from provider.kube.objects import Kind, Record
from provider.kube.store import ALL_NAMESPACES, Store, View

COLOURS = Kind("example.com", "Colour", lambda _: None, lambda colour: [colour])


def record(version, colour, name="a", namespace="ns"):
    return Record(namespace, name, str(version), colour)


def listed(store, version, *records, scope=ALL_NAMESPACES):
    store.begin_list(COLOURS, scope)
    store.replace(COLOURS, scope, records, str(version))
    return store


def shown(store, name="a", namespace="ns"):
    return View(store).get(COLOURS, namespace, name)


def test_a_reply_outlasts_a_list_that_it_overtook():
    store = listed(Store(), 1, record(1, "red"))
    store.begin_list(COLOURS, ALL_NAMESPACES)
    store.apply_reply(COLOURS, record(5, "blue"))
    store.apply_reply(COLOURS, record(6, "new", name="b"))
    store.replace(COLOURS, ALL_NAMESPACES, [record(3, "green")], "4")
    assert (shown(store), shown(store, "b")) == ("blue", "new")


def test_a_list_from_a_restored_etcd_overrules_higher_versions():
    store = listed(Store(), 100, record(90, "red"), record(91, "red", name="b"))
    store.apply_reply(COLOURS, record(105, "blue"))
    listed(store, 10, record(7, "green"))
    assert (shown(store), shown(store, "b")) == ("green", None)
    store.apply_reply(COLOURS, record(11, "white"))
    assert shown(store) == "white"


def test_a_list_of_one_namespace_leaves_the_others_alone():
    store = listed(Store(), 2, record(1, "red", namespace="one"), scope="one")
    listed(store, 3, scope="two")
    assert shown(store, namespace="one") == "red"


def test_only_a_change_of_value_is_noted_under_the_keys_that_a_reader_touched():
    store = listed(Store(), 1, record(1, "red"))
    store.take_changes()
    reader = View(store)
    assert list(reader.find(COLOURS, "blue")) == []
    store.apply_event(COLOURS, ALL_NAMESPACES, record(2, "red"), deleted=False)
    assert (store.take_changes(), View(store).record(COLOURS, "ns", "a").version) == (set(), "2")
    store.apply_event(COLOURS, ALL_NAMESPACES, record(3, "blue"), deleted=False)
    assert store.take_changes() & reader.touched


@settings(max_examples=300)
@given(st.lists(st.booleans(), min_size=1, max_size=8), st.data())
def test_replies_among_watch_events_never_show_an_older_state(exists, data):
    """`exists` is one object's history: whether each version is a write or a deletion."""
    history = [record(version, f"colour {version}") for version in range(1, len(exists) + 1)]
    store, newest = listed(Store(), 0), 0
    for event in history:
        replies = [(each, True) for each in data.draw(st.lists(st.sampled_from(history), max_size=2))]
        for each, is_reply in [*replies, (event, False)]:
            version = int(each.version)
            if not is_reply:
                store.apply_event(COLOURS, ALL_NAMESPACES, each, deleted=not exists[version - 1])
            elif exists[version - 1]:
                store.apply_reply(COLOURS, each)
            else:
                continue
            newest = max(newest, version)
            expected = [f"colour {newest}"] if exists[newest - 1] else []
            assert shown(store) == next(iter(expected), None)
            assert [found for each in history for found in View(store).find(COLOURS, each.value)] == expected
