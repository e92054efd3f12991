from scripts.reference import pages


def test_the_generated_reference_is_current():
    stale = [path.name for path, text in pages() if path.read_text() != text]
    assert not stale, f"The code has changed. Run scripts/make-reference, and commit {', '.join(stale)}."
