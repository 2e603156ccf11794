"""The simulated controllers skip a list only if it would give what they already have."""

import random

from provider.sandbox.controllers.cache import Cache
from tests.support.builders import manifest

KINDS = ("ConfigMap", "Secret", "ServiceAccount")


def test_each_step_sees_every_earlier_write_whoever_made_it(api, namespace):
    cache, choose = Cache(api, namespace), random.Random(1)
    for number in range(60):
        writer, kind = choose.choice([cache, cache, api]), choose.choice(KINDS)
        target = choose.choice([None, *api.list(kind, namespace)])
        if target is None:
            writer.create(manifest("v1", kind, f"object-{number}", namespace))
        elif choose.random() < 0.3:
            writer.delete(target)
        else:
            writer.patch(target, {"metadata": {"labels": {"number": str(number)}}})

        cache.begin_step()
        for kind in choose.sample(KINDS, 2):
            assert cache.all(kind) == api.list(kind, namespace)


def test_a_kind_that_nobody_wrote_to_is_not_listed_again(api, namespace):
    cache = Cache(api, namespace)
    api.create(manifest("v1", "Secret", "untouched", namespace))

    def secret_in_a_new_step(number):
        cache.create(manifest("v1", "ConfigMap", f"object-{number}", namespace))
        cache.begin_step()
        cache.all("ConfigMap")
        return cache.get("Secret", "untouched", namespace)

    # The API server sometimes writes by itself, as when it renews its lease.
    seen = [secret_in_a_new_step(number) for number in range(10)]
    assert len(set(map(id, seen))) < len(seen)
