"""Tables, printed as they stand in docs/performance.md."""


def print_table(header, rows) -> None:
    """Each row appears as soon as it is measured."""
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def print_settings(heading: str, entrants) -> None:
    def words(settings):
        return ", ".join(
            words(value) if isinstance(value, dict) else f"`{key}={value}`" for key, value in settings.items()
        )

    print_table((heading, "Settings"), ((each.title, words(each.settings) or "its defaults") for each in entrants))


def figure(value: float) -> str:
    return f"{value:.1f}" if value < 100 else f"{value:.0f}"


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"
