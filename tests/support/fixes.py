"""Tries the fixes that `check` offers."""

from gemmgen import check


def assert_fixes_mend(spec, name, **work):
    """There is a fix, and with each the rule holds and nothing refuses the design."""
    fixes = check(spec, **work).rule(name).fixes
    assert fixes
    for fix in fixes:
        after = check(spec.replace(**fix), **work)
        assert after.ok and after.rule(name).ok, fix
