from dataclasses import replace

import pytest

from flightrt.errors import InputError
from flightrt.evaluation.pilots import Candidate, shared_airframe
from flightrt.policies.contract_files import find_contract


def test_policies_for_different_airframes_need_one_chosen(sac):
    small = Candidate("a", contract=sac.contract)
    large = replace(small, contract=find_contract("raptor"))
    assert (
        shared_airframe([Candidate("pid"), large], None).name == shared_airframe([small, large], "x500").name == "x500"
    )
    with pytest.raises(InputError, match="--airframe"):
        shared_airframe([small, large], None)
