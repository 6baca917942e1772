from types import SimpleNamespace

import pytest

from flightrt.compiler import targets


@pytest.mark.parametrize(("capabilities", "has_sdot"), [(0x119FFF, True), (0x887, False)], ids=["Pi 5", "Pi 4"])
def test_an_arm_board_uses_dot_products_if_linux_says_that_it_has_them(capabilities, has_sdot, monkeypatch):
    monkeypatch.setattr(targets.llvm, "get_process_triple", lambda: targets.NEON.triple)
    monkeypatch.setattr(targets.ctypes, "CDLL", lambda _: SimpleNamespace(getauxval={16: capabilities}.get))
    assert targets.host_target.__wrapped__().multiplies_bytes == has_sdot
