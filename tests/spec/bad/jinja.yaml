specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    dtypes: int8
    call: abs({{ dtpye }})
  - name: b
    call: abs({{ target }})
  - name: c
    call: abs({{ 1 | tll }})
  - name: d
    call: abs({{ 1 )
  - name: e
    call: abs({{ "+" | tl }})
  - name: f
    ops: {a: {ref: 1}, b: {rfe: 2}}
    call: abs({{ op.ref }})
  - name: g
    ops: [exp]
    call: abs({{ op.ref }})
  - name: h
    dtypes: int8
    call: abs({{ 1 if dtype == "itn8" else 2 }})
  - name: i
    call: abs({{ "".__class__ }})
  - name: j
    call: abs({% include "../secret.j2" %})
  - name: k
    call: abs({% include "absent.j2" %})
  - name: l
    call: abs({{ 1 // 0 }})
  - name: m
    call: "{{ '' }}"
  - name: n
    call: abs({{ [nothing] }})
