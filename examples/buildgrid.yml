# A BuildGrid for one machine. To take workers and clients from others, change the address and set up TLS.
server:
  - !channel
    address: "127.0.0.1:50051"
    insecure-mode: true
connections:
  - !sql-connection &database
    connection-string: !expand-vars $DATABASE
storages:
  - !disk-storage &store
    path: !expand-path $HOME/buildgrid
caches:
  - !lru-action-cache &results
    storage: *store
    max-cached-refs: 1000000
    cache-failed-actions: false
schedulers:
  - !sql-scheduler &scheduler
    sql: *database
    storage: *store
    action-cache: *results
    # A worker that has been silent for this many seconds loses its job to another.
    bot-session-keepalive-timeout: 20
    assigners:
      - !priority-age-assigner
        count: 2
        interval: 0.1
instances:
  - name: main
    services:
      - !action-cache
        cache: *results
      - !execution
        scheduler: *scheduler
      - !cas
        storage: *store
      - !bytestream
        storage: *store
thread-pool-size: 200
