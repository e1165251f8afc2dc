specrun: 1
description: The faults of faults.py as cases. The wrong ones are meant to fail; `measure.py specrun` runs them.
tests:
  - name: planted
    matrix:
      fault:
        - sum_without_an_atomic
        - first_program_clears
        - shift_in_place
        - tile_spills_into_next_row
        - shared_scratch
        - lock_released_early
        - relaxed_lock
        - release_without_barrier
        - last_by_id_finishes
        - relaxed_arrival
        - reload_without_barrier
        - overwrite_without_barrier
        - reverse_in_place
        - discarded_load_past_end
        - store_past_end
        - load_between_rows
        - input_borrowed
        - discarded_unwritten_load
      variant: [right, wrong]
    setup: import faults
    tensors:
      x: {shape: [64, 128], values: "integers(-8, 9)"}  # so that sums are exact in any order
    call: getattr(faults, fault)(x, variant == "wrong")
    expect: {result: "faults.REFERENCES[fault](x)"}
