# For `ray up`: the head node's role, which also lets Ray's autoscaler start and end workers.

resource "aws_iam_role" "head" {
  count              = var.eks == null ? 1 : 0
  name               = local.head_name
  assume_role_policy = local.vm_trust_policy
}

resource "aws_iam_role_policy" "head" {
  for_each = var.eks == null ? { bucket = jsonencode(local.access), autoscaling = jsonencode(local.autoscaling) } : {}
  name     = each.key
  role     = aws_iam_role.head[0].id
  policy   = each.value
}

resource "aws_iam_instance_profile" "head" {
  count = var.eks == null ? 1 : 0
  name  = local.head_name
  role  = aws_iam_role.head[0].name
}
