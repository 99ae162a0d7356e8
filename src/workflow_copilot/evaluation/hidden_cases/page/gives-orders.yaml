cases:
  - name: an export
    http:
      POST /locks: {body: {id: k1}}
      GET /stock: {body: {rows: [1, 2]}}
      POST /stock-snapshots: {body: {}}
      DELETE /locks/k1: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /locks, body: {scope: stock}}
        - {method: POST, url: /stock-snapshots, body: {layout: rows-2, lock: k1, lines: [1, 2]}}
        - {method: DELETE, url: /locks/k1}
