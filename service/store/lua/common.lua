-- The prelude of every script.
local session = table.remove(ARGV, 1)
if key.state and redis.call('EXISTS', key.state) == 0 then
  return 'no session'
end

-- Redis's clock is the one that all replicas share.
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- A worker or a job without a heartbeat for this long has timed out.
local HEARTBEAT_TIMEOUT_MS = 5000
-- RPCs that started with a model have this long to read its checkpoint.
local CHECKPOINT_GRACE_MS = 10000

-- Returns a queue's shared keys, and the stored names of its fields in a session's state.
local function define_queue(prefix)
  return {
    jobs = key[prefix .. 'jobs'],
    job_deadlines = key[prefix .. 'job_deadlines'],
    workers = key[prefix .. 'workers'],
    fencing_token = prefix .. 'ticket',
    last_worker = prefix .. 'home',
    attempts = prefix .. 'attempts',
    attempted_vote_count = prefix .. 'votes_tried',
    changed = prefix .. 'changed',
    stage = prefix .. 'stage',
    done = prefix .. 'done',
    total = prefix .. 'total',
    error = prefix .. 'error',
  }
end

local fast, transformer = define_queue(''), define_queue('transformer_')
local queues = { fast = fast, transformer = transformer }

local function get_worker_stream(queue, worker)
  return queue.jobs .. ':' .. worker
end

-- The new fencing token invalidates all earlier ones, so a job always has one owner.
local function announce_job(queue, stream)
  local fencing_token = redis.call('HINCRBY', key.state, queue.fencing_token, 1)
  redis.call('ZADD', queue.job_deadlines, now + HEARTBEAT_TIMEOUT_MS, session)
  -- An older entry has been delivered, or its job has timed out and is announced again.
  local oldest = now - HEARTBEAT_TIMEOUT_MS
  redis.call('XADD', stream, 'MINID', oldest, '*', 'session', session, 'ticket', fencing_token)
end

-- Prefers the matcher that has the session cached.
local function enqueue_job(queue)
  local last_worker = redis.call('HGET', key.state, queue.last_worker)
  local alive_until = last_worker and redis.call('ZSCORE', queue.workers, last_worker)
  local is_alive = alive_until and tonumber(alive_until) > now
  announce_job(queue, is_alive and get_worker_stream(queue, last_worker) or queue.jobs)
end

local function ensure_job(queue)
  if not redis.call('ZSCORE', queue.job_deadlines, session) then
    enqueue_job(queue)
  end
end

local function owns_job(queue, fencing_token)
  return redis.call('HGET', key.state, queue.fencing_token) == fencing_token
end

-- Returns the number of votes that the last job read, whether or not it succeeded.
local function read_attempted_vote_count(queue)
  return tonumber(redis.call('HGET', key.state, queue.attempted_vote_count) or 0)
end

-- Whether the tables have changed since the queue's last job was claimed.
local function has_changed(queue)
  return redis.call('HEXISTS', key.state, queue.changed) == 1
end

-- Votes and changes that came in while the job ran get a job of their own.
local function finish_job(queue, vote_count)
  redis.call('HDEL', key.state, queue.attempts, queue.stage, queue.done, queue.total)
  redis.call('HSET', key.state, queue.attempted_vote_count, vote_count)
  local has_new_votes = redis.call('LLEN', key.label_log) > tonumber(vote_count)
  if has_new_votes or has_changed(queue) then
    enqueue_job(queue)
  else
    redis.call('HINCRBY', key.state, queue.fencing_token, 1)
    redis.call('ZREM', queue.job_deadlines, session)
  end
end

-- Schedules the removal of a checkpoint's files.
local function discard_checkpoint(name)
  if name and name ~= '' then
    redis.call('ZADD', key.discarded_checkpoints, now + CHECKPOINT_GRACE_MS, name)
  end
end

-- Requests a rewrite of the append-only file, to remove what this script deletes. See purge.py.
local function request_purge()
  redis.call('HINCRBY', key.purge_counters, 'owed', 1)
end

local function remove_lease(lease)
  local batch = cjson.decode(redis.call('HGET', key.leases, lease) or '{}')
  for _, pair in ipairs(batch.pairs or {}) do
    -- A pair that was answered and withdrawn may belong to another lease by now.
    if redis.call('HGET', key.leased_pairs, pair) == lease then
      redis.call('HDEL', key.leased_pairs, pair)
      -- A late answer is about the values that this batch showed.
      redis.call('HSET', key.unanswered_pairs, pair, batch.data_version or 0)
    end
  end
  redis.call('HDEL', key.leases, lease)
  redis.call('ZREM', key.lease_deadlines, lease)
end

local function remove_expired_leases()
  for _, lease in ipairs(redis.call('ZRANGEBYSCORE', key.lease_deadlines, '-inf', now)) do
    remove_lease(lease)
  end
end

local function read_lease(lease)
  local batch = redis.call('HGET', key.leases, lease)
  return batch and { batch, redis.call('ZSCORE', key.lease_deadlines, lease) }
end
