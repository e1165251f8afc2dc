specrun: 1
defaults:
  dtypes: [float32, bfloat16]
tests:
  - name: cross_entropy
    setup: from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
    matrix:
      - {shape: [[2, 3], [7, 129], [3, 32769]], layout: [contiguous], reduction: [mean, none], smoothing: [0.0]}
      - {shape: [[7, 129]], layout: [contiguous], reduction: [sum], smoothing: [0.0, 0.1]}
      - {shape: [[7, 129]], layout: [transposed, padded, misaligned], reduction: [mean], smoothing: [0.0]}
      - {shape: [[3, 32769]], layout: contiguous, reduction: sum, smoothing: [0.1]}
      - {shape: [[7, 129]], layout: far, reduction: sum, smoothing: [0.1]}
    tensors:
      logits: {grad: true, role: scratch}  # overwritten by their gradient
      target:
        shape: shape[:1]
        dtype: int64
        values: torch.where(arange() == 1, -100, integers(0, shape[1]))
    call: LigerCrossEntropyFunction.apply(logits, target, None, -100, 0.0, smoothing, reduction)
    expect:
      result[0]: torch.nn.functional.cross_entropy(logits, target, reduction=reduction, label_smoothing=smoothing)
    xfail:
      when: layout == "transposed"
      reason: Liger 0.8.7 asks its contiguous copy of the logits for requires_grad, and so computes no gradient

  - name: cross_entropy_options
    description: Class weights, a cap on the logits, a z-loss, label smoothing, and all that the kernel can also return.
    setup: |
      from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction

      def losses(logits, target, weight, z_scale, smoothing, reduction, cap):
          loss, z_loss, accuracy, predicted = LigerCrossEntropyFunction.apply(
              logits, target, weight, -100, z_scale, smoothing, reduction, cap, True, True, True
          )
          return loss, z_loss.detach(), accuracy.detach(), predicted

      def reference(logits, target, weight, z_scale, smoothing, reduction, cap):
          counts = target != -100
          logits = cap * torch.tanh(logits / cap) if cap else logits
          loss = torch.nn.functional.cross_entropy(logits, target, weight, reduction=reduction, label_smoothing=smoothing)
          z_loss = z_scale * logits.logsumexp(1).square() * counts
          predicted = torch.where(counts, logits.argmax(1), -1)
          accuracy = (predicted == target).to(logits.dtype)
          if reduction == "mean":
              z_loss, accuracy = z_loss.sum() / counts.sum(), accuracy.sum() / counts.sum()
          return loss + z_loss, z_loss.detach(), accuracy, predicted
    dtypes: [float32]
    matrix:
      - {shape: [[7, 129]], weighted: [false, true], reduction: [mean, none], cap: [null, 4.0]}
      - {shape: [[3, 32769]], weighted: true, reduction: mean, cap: [null]}
    tensors:
      target:
        shape: shape[:1]
        dtype: int64
        values: torch.where(arange() == 1, -100, integers(0, shape[1]))
      logits:  # every other row predicts its target
        values: uniform(-2, 2) + 5 * (arange() % shape[1] == target[:, None]) * (arange() // shape[1] % 2 == 0)
        grad: true
        role: scratch
      weight: {shape: "shape[1:]", values: "uniform(0.5, 2)"}
    call: losses(logits, target, weight if weighted else None, 0.01, 0.1, reduction, cap)
    expect:
      result: reference(logits, target, weight if weighted else None, 0.01, 0.1, reduction, cap)

  - name: kl_divergence
    setup: from liger_kernel.ops.kl_div import LigerKLDivLossFunction
    matrix:
      - {shape: [[1, 3], [7, 129], [3, 16385]], layout: [contiguous], reduction: [batchmean, none], log_target: [false]}
      - {shape: [[7, 129]], layout: [contiguous], reduction: [sum, mean], log_target: [false, true]}
      - {shape: [[7, 129]], layout: [contiguous], reduction: [none], log_target: [true]}
      - {shape: [[7, 129]], layout: [transposed, padded, misaligned], reduction: [batchmean], log_target: [false]}
    tensors:
      predicted: {values: normal().log_softmax(1), grad: true}
      wanted: {values: normal().log_softmax(1) if log_target else normal().softmax(1)}
      result: {dtype: float32}
    call: LigerKLDivLossFunction.apply(predicted, wanted, reduction, log_target)
    expect:
      result: >-
        {% set terms = "torch.kl_div(predicted, wanted, reduction=0, log_target=log_target)" -%}
        {{ terms }}{{ {"none": "", "sum": ".sum()", "mean": ".mean()", "batchmean": ".sum() / shape[0]"}[reduction] }}
