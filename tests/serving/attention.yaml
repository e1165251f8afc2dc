# What a hurried author writes: one size, and the generators with their defaults.
specrun: 1
tests:
  - name: decode
    description: A table with a row for each sequence, a cache of [pages, slots, width], and a dense reference.
    matrix:
      bug: [none, dead_slot, dead_page, empty_sequence, full_last_page, one_past_a_page, pages_in_order]
      B, L, PAGE: [[4, 24, 8]]
    setup: |
      def attention(q, k, v, lens):
          scores = (k @ q[:, :, None])[..., 0].masked_fill(torch.arange(k.shape[1]) >= lens[:, None], -math.inf)
          return (torch.where(lens[:, None] > 0, scores.softmax(1), 0)[:, None] @ v)[:, 0]
    kernel: |
      @triton.jit
      def decode(q, k, v, table, lens, out, width, PAGE: tl.constexpr):
          sequence, slot, d = tl.program_id(0), tl.arange(0, PAGE), tl.arange(0, 16)
          length, query = tl.load(lens + sequence), tl.load(q + sequence * 16 + d)
          top, total, mixed = -1e30, 0.0, tl.zeros([16], tl.float32)
          {% if bug == "one_past_a_page" %}
          count = (length + PAGE - 2) // PAGE
          {% else %}
          count = {{ "width" if bug == "dead_page" else "tl.cdiv(length, PAGE)" }}
          {% endif %}
          for i in range(count):
              page = {{ "tl.load(table + sequence * width) + i" if bug == "pages_in_order" else "tl.load(table + sequence * width + i)" }}
              {% if bug == "full_last_page" %}
              is_token = slot < tl.where(i == count - 1, length % PAGE, PAGE)
              {% else %}
              is_token = i * PAGE + slot < length
              {% endif %}
              at = (page * PAGE + slot)[:, None] * 16 + d
              scores = tl.where(is_token, tl.sum(tl.load(k + at) * query, 1), -float("inf"))
              higher = tl.maximum(top, tl.max(scores))
              weights, fade = tl.exp(scores - higher), tl.exp(top - higher)
              {% if bug == "dead_slot" %}
              values = tl.load(v + at)
              {% elif bug == "dead_page" %}
              values = tl.load(v + at, mask=(is_token | (i * PAGE >= length))[:, None], other=0)
              {% else %}
              values = tl.load(v + at, mask=is_token[:, None], other=0)
              {% endif %}
              top, total = higher, total * fade + tl.sum(weights)
              mixed = mixed * fade + tl.sum(weights[:, None] * values, 0)
          tl.store(out + sequence * 16 + d, mixed / {{ "total" if bug == "empty_sequence" else "tl.maximum(total, 1e-30)" }})
    tensors:
      lens: {shape: [B], dtype: int32, values: seqlens(L)}
      table: {shape: [B, "triton.cdiv(L, PAGE)"], dtype: int32, values: "page_table(lens, PAGE, 16)"}
      q: {shape: [B, 16]}
      k: {shape: [16, PAGE, 16], live: "live_slots(table, lens, PAGE)"}
      v: {shape: [16, PAGE, 16], live: "live_slots(table, lens, PAGE)"}
      out: {shape: [B, 16]}
    args: {width: "table.shape[1]"}
    grid: [B]
    expect:
      out: attention(q, k[table].flatten(1, 2), v[table].flatten(1, 2), lens)

  - name: ragged
    description: A flat list of slots and offsets into it, a cache of integers, and shapes that follow the lengths.
    matrix: {bug: [none, one_more]}
    setup: |
      @triton.jit
      def sums(cache, indices, indptr, out):
          sequence, i = tl.program_id(0), tl.arange(0, 16)
          start, end = tl.load(indptr + sequence), tl.load(indptr + sequence + 1)
          slots = tl.load(indices + start + i, mask=start + i < end, other=0)
          rows = tl.load(cache + slots, mask=start + i < end{{ " + 1" if bug == "one_more" }}, other=0)
          tl.store(out + sequence, tl.sum(rows.to(tl.int64)))

      def summed(cache, indices, indptr):
          out = torch.empty(len(indptr) - 1, dtype=torch.int64, device=cache.device)
          sums[(len(out),)](cache.contiguous(), indices.contiguous(), indptr.contiguous(), out)
          return out
    tensors:
      lens: {shape: [5], dtype: int32, values: seqlens(12)}
      indptr: {shape: [6], dtype: int32, values: cu_seqlens(lens)}
      indices: {shape: [lens.sum()], dtype: int64, values: "page_table(lens, 1, 64)"}
      cache: {shape: [64], dtype: int8, live: "live_slots(indices, lens, 1, dims=0)"}
    call: summed(cache, indices, indptr)
    expect:
      result: torch.stack([cache[own].sum() for own in indices.split(lens.tolist())])

  - name: probed_where_alive
    description: Right on ordinary values, and wrong on large ones in a cache that has dead slots.
    matrix: {bug: [none, no_maximum]}
    kernel: |
      @triton.jit
      def log_sum_exp(x, lens, out):
          i, row = tl.arange(0, 16), tl.program_id(0)
          scores = tl.load(x + row * 16 + i, mask=i < tl.load(lens + row), other=-float("inf"))
          top = {{ "0.0" if bug == "no_maximum" else "tl.max(scores)" }}
          tl.store(out + row, top + tl.log(tl.sum(tl.exp(scores - top))))
    tensors:
      lens: {shape: [6], dtype: int32, values: "seqlens(16, shortest=1)"}
      x: {shape: [6, 16], live: "torch.arange(16) < lens[:, None]"}
      out: {shape: [6]}
    grid: [6]
    expect:
      out: torch.stack([row[:length].logsumexp(0) for row, length in zip(x, lens)])

  - name: append
    description: A cache that is updated in place keeps the NaN of its dead slots.
    matrix: {bug: [none, padding_written]}
    kernel: |
      @triton.jit
      def append(cache, keys, slots):
          i, slot = tl.arange(0, 8), tl.load(slots + tl.program_id(0))
          tl.store(cache + tl.abs(slot) * 8 + i, tl.load(keys + tl.program_id(0) * 8 + i){{ ", mask=slot >= 0" if bug == "none" }})
    tensors:
      slots: {shape: [5], dtype: int64, values: "permutation(32, padding=-1)"}
      keys: {shape: [5, 8]}
      cache: {shape: [32, 8], live: "torch.arange(32)[:, None] % 3 > 0"}
    grid: [5]
    expect:
      cache: cache.index_copy(0, slots[slots >= 0], keys[slots >= 0])

  - name: append_and_sum
    description: The reference of a cache that is updated multiplies its dead slots by zero.
    matrix: {bug: [none, dead_slots_of_an_output]}
    setup: |
      def appended(cache, new, lens):
          cache[torch.arange(4), lens] = new
          return cache, (cache * (torch.arange(16) <= lens[:, None])).sum(1)
    kernel: |
      @triton.jit
      def append_and_sum(cache, new, lens, out):
          row, i = tl.program_id(0), tl.arange(0, 16)
          length, value = tl.load(lens + row), tl.load(new + row)
          old = tl.load(cache + row * 16 + i{{ ", mask=i < length, other=0)" if bug == "none" else ", mask=i != length, other=0) * (i < length)" }}
          tl.store(out + row, tl.sum(old) + value)
          tl.store(cache + row * 16 + length, value)
    tensors:
      lens: {shape: [4], dtype: int64, values: seqlens(15)}
      cache: {shape: [4, 16], live: "torch.arange(16) < lens[:, None]"}
      new: {shape: [4]}
      out: {shape: [4]}
    grid: [4]
    expect:
      cache, out: appended(cache, new, lens)
