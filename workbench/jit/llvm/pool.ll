; The thread pool of pool.py. Python's own locks are portable semaphores, and need no GIL.

%Job = type { ptr, ptr, i64, i64 }  ; body, frame, blocks, blocks per chunk
%Helper = type { i32, i32, ptr, ptr, [40 x i8] }  ; state, asleep, wake lock, done lock
@helpers = internal global [256 x %Helper] zeroinitializer, align 64
@busy = internal global i32 0
@next = internal global i64 0, align 64
@job = internal global %Job zeroinitializer, align 64

declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare i64 @llvm.smin.i64(i64, i64)

define internal void @claim_chunks() nounwind {
entry:
  %job = load %Job, ptr @job
  %body = extractvalue %Job %job, 0
  %frame = extractvalue %Job %job, 1
  %blocks = extractvalue %Job %job, 2
  %chunk = extractvalue %Job %job, 3
  br label %claim
claim:
  %first = atomicrmw add ptr @next, i64 %chunk monotonic
  %left = icmp slt i64 %first, %blocks
  br i1 %left, label %work, label %done
work:
  %end = add i64 %first, %chunk
  %last = call i64 @llvm.smin.i64(i64 %end, i64 %blocks)
  call void %body(ptr %frame, i64 %first, i64 %last)
  br label %claim
done:
  ret void
}

; Watches for a short while, and says whether the state became the wanted one.
define internal i1 @spin(ptr %state, i32 %wanted) nounwind {
entry:
  br label %look
look:
  %turn = phi i32 [0, %entry], [%following, %look]
  %now = load atomic i32, ptr %state acquire, align 4
  %seen = icmp eq i32 %now, %wanted
  %following = add i32 %turn, 1
  %tired = icmp eq i32 %following, 100000
  %stop = or i1 %seen, %tired
  br i1 %stop, label %done, label %look
done:
  ret i1 %seen
}

define internal ptr @held_lock() nounwind {
  %lock = call ptr @PyThread_allocate_lock()
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  ret ptr %lock
}

; A helper's whole life. Its state is 0 when idle, 1 when offered a loop, and 2 when working.
define void @serve(i64 %number) nounwind {
entry:
  %state = getelementptr %Helper, ptr @helpers, i64 %number
  %asleep = getelementptr %Helper, ptr %state, i64 0, i32 1
  %wake_slot = getelementptr %Helper, ptr %state, i64 0, i32 2
  %done_slot = getelementptr %Helper, ptr %state, i64 0, i32 3
  %wake = call ptr @held_lock()
  %done = call ptr @held_lock()
  store ptr %wake, ptr %wake_slot
  store ptr %done, ptr %done_slot
  br label %idle
idle:
  %offered = call i1 @spin(ptr %state, i32 1)
  br i1 %offered, label %accept, label %doze
doze:  ; say so first and look again afterwards, so that no offer is missed
  store atomic i32 1, ptr %asleep seq_cst, align 4
  %now = load atomic i32, ptr %state seq_cst, align 4
  %late_offer = icmp eq i32 %now, 1
  br i1 %late_offer, label %take_back, label %sleep
take_back:
  %still = atomicrmw xchg ptr %asleep, i32 0 seq_cst
  %unnoticed = icmp eq i32 %still, 1
  br i1 %unnoticed, label %accept, label %sleep
sleep:
  call i32 @PyThread_acquire_lock(ptr %wake, i32 1)
  br label %accept
accept:
  %exchange = cmpxchg ptr %state, i32 1, i32 2 seq_cst seq_cst
  %accepted = extractvalue { i32, i1 } %exchange, 1
  br i1 %accepted, label %work, label %idle
work:
  call void @claim_chunks()
  store atomic i32 0, ptr %state seq_cst, align 4
  call void @PyThread_release_lock(ptr %done)
  br label %idle
}

define internal void @offer(ptr %state) nounwind {
entry:
  store atomic i32 1, ptr %state seq_cst, align 4
  %asleep = getelementptr %Helper, ptr %state, i64 0, i32 1
  %was = atomicrmw xchg ptr %asleep, i32 0 seq_cst
  %sleeps = icmp eq i32 %was, 1
  br i1 %sleeps, label %wake, label %done
wake:
  %slot = getelementptr %Helper, ptr %state, i64 0, i32 2
  %lock = load ptr, ptr %slot
  call void @PyThread_release_lock(ptr %lock)
  br label %done
done:
  ret void
}

define internal void @withdraw_or_wait(ptr %state) nounwind {
entry:
  %exchange = cmpxchg ptr %state, i32 1, i32 0 seq_cst seq_cst
  %withdrawn = extractvalue { i32, i1 } %exchange, 1
  br i1 %withdrawn, label %done, label %wait
wait:
  call i1 @spin(ptr %state, i32 0)
  %slot = getelementptr %Helper, ptr %state, i64 0, i32 3
  %lock = load ptr, ptr %slot
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %done
done:
  ret void
}

define internal void @each_helper(ptr %action, i64 %count) nounwind {
entry:
  br label %loop
loop:
  %number = phi i64 [0, %entry], [%following, %loop]
  %state = getelementptr %Helper, ptr @helpers, i64 %number
  call void %action(ptr %state)
  %following = add i64 %number, 1
  %more = icmp slt i64 %following, %count
  br i1 %more, label %loop, label %done
done:
  ret void
}

define void @parallel_for(ptr %body, ptr %frame, i64 %blocks, i64 %chunk, i64 %helpers) nounwind {
entry:
  %exchange = cmpxchg ptr @busy, i32 0, i32 1 acquire monotonic
  %ours = extractvalue { i32, i1 } %exchange, 1
  br i1 %ours, label %share, label %alone
alone:
  call void %body(ptr %frame, i64 0, i64 %blocks)
  ret void
share:
  %job1 = insertvalue %Job poison, ptr %body, 0
  %job2 = insertvalue %Job %job1, ptr %frame, 1
  %job3 = insertvalue %Job %job2, i64 %blocks, 2
  %job = insertvalue %Job %job3, i64 %chunk, 3
  store %Job %job, ptr @job
  store i64 0, ptr @next
  call void @each_helper(ptr @offer, i64 %helpers)
  call void @claim_chunks()
  call void @each_helper(ptr @withdraw_or_wait, i64 %helpers)
  store atomic i32 0, ptr @busy release, align 4
  ret void
}
