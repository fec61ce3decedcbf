-- Puts a write into the replication stream, so that a WAIT on this link covers all that came
-- before: on its own, WAIT covers only the link's own writes. KEYS[1] a key that never exists.
--
-- Replicas get only the last deletion, which changes nothing, so no server touches its disk.

redis.set_repl(redis.REPL_NONE)
redis.call('DEL', KEYS[1]) -- A full server accepts a deletion, and then lets the script go on.
redis.call('SET', KEYS[1], '')
redis.set_repl(redis.REPL_REPLICA)
return redis.call('DEL', KEYS[1])
