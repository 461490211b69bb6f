-- Finishes the transformer job, and queues a fast job that publishes its checkpoint, if any.
local fencing_token, vote_count, checkpoint = unpack(ARGV)

local newest, in_use = unpack(redis.call('HMGET', key.state, 'checkpoint', 'model_checkpoint'))
if not owns_job(transformer, fencing_token) then
  -- A retry of a successful call must succeed too, or the caller removes the checkpoint.
  return newest == checkpoint and 1 or 0
end
redis.call('HDEL', key.state, transformer.error)
finish_job(transformer, vote_count)

if checkpoint ~= '' then
  if newest ~= in_use then
    discard_checkpoint(newest)
  end
  redis.call('HSET', key.state, 'checkpoint', checkpoint, 'has_record_hashes', 1)
  -- This invalidates a running fast job that uses the older checkpoint.
  redis.call('HDEL', key.state, fast.attempts)
  enqueue_job(fast)
end
return 1
