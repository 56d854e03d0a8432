"""One evaluation works its statistics out once, and keeps none for anything else."""

from ruflo_flywheel.common.once import once_per_job, one_job


def test_an_answer_is_kept_only_within_one_job_and_for_equal_arguments():
    calls = []

    @once_per_job
    def total(numbers, start=0):
        calls.append(numbers)
        return sum(numbers, start)

    with one_job():
        assert [total([1]), total([1]), total([2]), total([2], start=1)] == [1, 1, 2, 3]
        assert calls == [[1], [2], [2]]
    assert [total([2], start=1), total([2], start=1)] == [3, 3]
    assert len(calls) == 5
