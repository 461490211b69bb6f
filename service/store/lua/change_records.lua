-- Runs in the transaction that changes the tables, and queues a training job.
local requires_purge, changed_record_keys = ARGV[1], ARGV[2]

-- The reason for a vote may quote the values that this change removes or replaces.
local reason_keys = changed_record_keys ~= '[]' and redis.call('HKEYS', key.vote_reasons) or {}
if #reason_keys > 0 then
  local is_changed = {}
  for record_key in string.gmatch(changed_record_keys, '%d+') do
    is_changed[record_key] = true
  end
  for _, reason_key in ipairs(reason_keys) do
    local left, right = string.match(reason_key, '^(%d+):(%d+):')
    if is_changed[left] or is_changed[right] then
      redis.call('HDEL', key.vote_reasons, reason_key)
    end
  end
end

if redis.call('HEXISTS', key.state, transformer.fencing_token) == 1 then
  local newest, in_use, has_record_hashes = unpack(
    redis.call('HMGET', key.state, 'checkpoint', 'model_checkpoint', 'has_record_hashes')
  )
  -- A checkpoint and a running job survive a change, unless it erases values that they derive
  -- from, or the checkpoint is from 0.1.0 and identifies records only by position.
  if requires_purge == '1' or (newest and not has_record_hashes) then
    discard_checkpoint(newest)
    discard_checkpoint(in_use)
    redis.call('HDEL', key.state, 'checkpoint', 'model_checkpoint', transformer.changed)
    finish_job(transformer, redis.call('LLEN', key.label_log))
  end
  redis.call('HDEL', key.state, transformer.error)
  redis.call('HSET', key.state, transformer.changed, 1)
end

redis.call('HSET', key.state, fast.changed, 1)
redis.call('HDEL', key.state, fast.error)
ensure_job(fast)
if requires_purge == '1' then
  request_purge()
end
