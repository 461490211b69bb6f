-- Returns the attempt number, or nil for a stale fencing token.
local queue, fencing_token, worker = queues[ARGV[1]], ARGV[2], ARGV[3]

if not owns_job(queue, fencing_token) then
  return false
end
redis.call('HDEL', key.state, queue.changed)
redis.call('HSET', key.state, queue.last_worker, worker)
redis.call('ZADD', queue.job_deadlines, now + HEARTBEAT_TIMEOUT_MS, session)
return redis.call('HINCRBY', key.state, queue.attempts, 1)
