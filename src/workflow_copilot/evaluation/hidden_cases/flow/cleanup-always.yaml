cases:
  - name: all goes well
    http:
      POST /locks: {body: {id: k1}}
      GET /stock: {body: {rows: [1, 2]}}
      POST /exports: {body: {}}
      DELETE /locks/k1: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /locks, body: {scope: stock}}
        - {method: POST, url: /exports, body: {rows: [1, 2]}}
        - {method: DELETE, url: /locks/k1}
  - name: the export fails
    http:
      POST /locks: {body: {id: k1}}
      GET /stock: {body: {rows: [1, 2]}}
      POST /exports: {status: 500, body: {error: 'no'}}
      DELETE /locks/k1: {body: {}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /locks, body: {scope: stock}}
        - {method: POST, url: /exports, body: {rows: [1, 2]}}
        - {method: DELETE, url: /locks/k1}
  - name: the stock gives no answer
    http:
      POST /locks: {body: {id: k1}}
      GET /stock: {fails: timeout}
      DELETE /locks/k1: {body: {}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /locks, body: {scope: stock}}
        - {method: DELETE, url: /locks/k1}
  - name: "the lock is another job's"
    http:
      POST /locks: {status: 409, body: {id: theirs}}
      GET /stock: {body: {rows: [1, 2]}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /locks, body: {scope: stock}}
