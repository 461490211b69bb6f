-- Publishes a model. Returns its version, or nil for a stale fencing token.
local retained_count = table.remove(ARGV)
local fencing_token, vote_count, model, snapshot, summary, checkpoint, has_transformer =
  unpack(ARGV)

if not owns_job(fast, fencing_token) then
  return false
end
-- A change has discarded the checkpoint while the job ran.
if checkpoint ~= redis.call('HGET', key.state, 'checkpoint') then
  checkpoint = ''
end
local replaced = redis.call('HGET', key.state, 'model_checkpoint')
if replaced ~= checkpoint then
  discard_checkpoint(replaced)
end
redis.call(
  'HSET', key.state,
  'votes_seen', vote_count, 'model', model, 'snapshot', snapshot, 'summary', summary,
  'model_checkpoint', checkpoint
)
redis.call('HDEL', key.state, fast.error)
finish_job(fast, vote_count)

-- The transformer follows the fast model, which gives it its first weak labels.
local has_new_votes = tonumber(vote_count) > read_attempted_vote_count(transformer)
if has_transformer == '1' and (has_new_votes or has_changed(transformer)) then
  ensure_job(transformer)
end

-- An imported session continues from the highest imported version.
local last, imported = unpack(redis.call('HMGET', key.state, 'model_version', 'imported_version'))
local version = (last or imported or 0) + 1
redis.call('HSET', key.state, 'model_version', version)
local metadata = string.format('%d %d', now, vote_count)
redis.call('HSET', key.models, 'saved:' .. version, model, 'facts:' .. version, metadata)
local expired = version - retained_count
if redis.call('HEXISTS', key.models, 'file:' .. expired) == 0 then
  redis.call('HDEL', key.models, 'saved:' .. expired, 'facts:' .. expired)
end
return version
