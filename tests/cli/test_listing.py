from tools.document_transforms import page


def test_the_page_of_transforms_comes_from_their_docstrings():
    assert "| `merge_transposes` | Two Transposes in a row" in page()
