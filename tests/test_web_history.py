from rtbss.web.history import History


def noted(*moments):
    history = History()
    for now, state, speaking, generation in moments:
        talkers = [{"id": talker, "active": talker in speaking} for talker in range(2)]
        history.note({"state": state, "talkers": talkers, "generation": generation}, now)
    return history


def stretches(history, now):
    return [tuple(each.values()) for each in history.seen_from(now)["stretches"]]


def test_a_turn_ends_with_the_audio_and_is_not_a_later_generations():
    history = noted(
        (0, "running", [], 0),
        (1, "running", [1], 0),
        (3, "waiting for device", [1], 0),
        (5, "running", [1], 0),
        (6, "running", [1], 1),
        (8, "running", [], 1),
    )
    assert stretches(history, 10) == [
        *((None, -10, -7, False), (1, -9, -7, True)),
        *((None, -5, 0, False), (1, -5, -4, True), (1, -4, -2, False)),
    ]


def test_it_keeps_only_the_minute_before_the_latest_audio():
    history = noted(*((now, "running", [now % 2], 0) for now in range(1000)), (1000, "ended", [], 0))
    turns = stretches(history, 2000)[1:]
    assert 60 <= len(turns) <= 62 and turns[-1] == (1, -1001, -1000, False)
