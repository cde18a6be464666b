import pytest

from mo.back.tensorrt.cuda import has_gpu
from tools.edition_for_gpu import extra_for, main


@pytest.mark.parametrize("capability", ["80", "86", "89", "120", "121", "130"])
def test_a_card_that_rtx_lists_gets_rtx(capability):
    assert extra_for(capability) == "tensorrt-rtx"


@pytest.mark.parametrize("capability", ["75", "87", "90", "100", "110"], ids=["T4", "Orin", "H100", "B200", "Thor"])
def test_any_other_card_gets_the_data_centre_edition(capability):
    assert extra_for(capability) == "tensorrt"


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
def test_without_a_gpu_it_says_so():
    with pytest.raises(SystemExit, match="no NVIDIA GPU"):
        main()
