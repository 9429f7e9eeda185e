"""schemathesis against every operation of the API. FUZZ_EXAMPLES=200 searches for longer."""

import os
import re

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

from tests.server.world import Snapshot, World

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 6))
schemathesis.serializer.alias("application/offset+octet-stream", "application/octet-stream")


def test_no_request_to_the_api_makes_a_server_error(site, live, tmp_path):
    world = World(site, feedback="per_case")
    snapshot = Snapshot(tmp_path)
    operations = [
        found.ok()
        for found in schemathesis.openapi.from_dict(site.app.openapi()).get_all_operations()
    ]
    answered = set()
    for operation in operations:
        # Made-up paths would nearly all end in 404, before the route's own code.
        known = {name: world.names[name] for name in re.findall(r"{(\w+)}", operation.path)}
        is_for_teams = re.search(r"/(team|uploads)\b", operation.path)
        token = world.people["participant" if is_for_teams else "organizer"].token
        cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @settings(
            max_examples=EXAMPLES,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(case=cases, made_up=st.sets(st.sampled_from([*known, ""]), max_size=1))
        def send(known, token, case, made_up):
            case.path_parameters.update({name: known[name] for name in known.keys() - made_up})
            headers = {"Authorization": f"Bearer {token}"}
            answer = case.call(base_url=live, headers=headers, allow_redirects=False)
            case.validate_response(answer, checks=[not_a_server_error])
            if answer.status_code < 400:
                answered.add(case.operation.label)

        send(known, token)
        if operation.method != "get":
            snapshot.restore()
    assert len(answered) > len(operations) / 2
