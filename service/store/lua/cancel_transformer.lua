-- Cancels the training on the votes and changes so far: running, queued or not yet queued.
local reason = ARGV[1]

local votes = redis.call('LLEN', key.label_log)
local is_due = redis.call('ZSCORE', transformer.job_deadlines, session)
if is_due or has_changed(transformer) or votes > read_attempted_vote_count(transformer) then
  redis.call('HDEL', key.state, transformer.changed)
  finish_job(transformer, votes)
  redis.call('HSET', key.state, transformer.error, reason)
end
