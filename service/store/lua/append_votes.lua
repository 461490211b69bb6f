-- Appends votes idempotently, releases their pairs, and queues a training job.
local request_id, digest, data_version = ARGV[1], ARGV[2], ARGV[3]
local reasons = cjson.decode(ARGV[4])

local stored_digest = redis.call('HGET', key.requests, request_id)
if stored_digest then
  return stored_digest == digest and 'repeated' or 'reused'
end
-- A concurrent change may have removed a record that a reason quotes.
if next(reasons) and redis.call('HGET', key.state, 'data_version') ~= data_version then
  return 'stale'
end
redis.call('HSET', key.requests, request_id, digest)

for reason_key, reason in pairs(reasons) do
  redis.call('HSET', key.vote_reasons, reason_key, reason)
end
for i = 5, #ARGV do
  local vote = cjson.decode(ARGV[i])
  local lease = redis.call('HGET', key.leased_pairs, vote.pair) or ''
  -- Review terminates because the log records which votes it collected. See REVIEW_PREFIX.
  vote.in_review = not vote.machine and string.find(lease, '^review%-') ~= nil
  redis.call('RPUSH', key.label_log, vote.in_review and cjson.encode(vote) or ARGV[i])
  -- See MACHINE_PREFIX.
  if not vote.machine or string.find(lease, '^machine%-') then
    redis.call('HDEL', key.leased_pairs, vote.pair)
  end
  redis.call('HDEL', key.unanswered_pairs, vote.pair)
end

redis.call('HDEL', key.state, fast.error)
ensure_job(fast)
return 'stored'
